"""The one step from a record, in any shape, to an `Example`. Start with `converter`."""
