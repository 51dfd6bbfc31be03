"""What every layer shares: errors, argument checks, examples, places and findings."""
