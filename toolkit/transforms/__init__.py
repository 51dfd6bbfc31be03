"""The transforms, one file each. A transform turns text into an encoded result."""
