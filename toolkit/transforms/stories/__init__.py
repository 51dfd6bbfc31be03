"""What each transform tells of itself: its steps, its findings and its edits."""
