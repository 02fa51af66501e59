"""A real `mcpl-host run`, killed again and again (`make crash`) or worked long (`make soak`)."""
