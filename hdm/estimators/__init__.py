"""The scikit-learn estimators: thin faces that hold options, start the training and keep the predictor."""
