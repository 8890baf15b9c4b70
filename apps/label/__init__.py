"""The routes, models, trainers and strategies that MONAI Label's clients use."""
