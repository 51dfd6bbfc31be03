"""Document segmentation."""
