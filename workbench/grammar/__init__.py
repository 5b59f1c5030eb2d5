"""The one form that every notation becomes, and the algebra of its regular part."""
