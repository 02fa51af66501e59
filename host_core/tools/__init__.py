"""The tools that the model is offered, and the one dispatcher that calls them."""
