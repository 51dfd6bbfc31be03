"""Drawing. Views draw panels and know nothing of the transform that made them."""
