"""One module for each attack. `roe.privacy.leak` has the interface of the inversions."""
