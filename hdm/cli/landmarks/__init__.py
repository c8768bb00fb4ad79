"""The commands' forms for photos with landmarks. Each command hands over to its namesake here."""
