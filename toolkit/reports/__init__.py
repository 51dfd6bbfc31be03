"""Reports, and the steps and panels that they tell their story in."""
