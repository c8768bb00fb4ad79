"""Models that are ready to predict. They know nothing of training, and never import scikit-learn."""
