"""What every other layer shares: reports, panels, places, findings and tokenizer access."""
