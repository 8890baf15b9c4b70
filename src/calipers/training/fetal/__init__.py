"""Training data that the fetal bundles share, and the objectives of the abdomen and the femur."""
