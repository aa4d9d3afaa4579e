"""One module for each attack. `leak` has the interface of those that invert with the key."""
