"""Tables, their exports, and plots."""
