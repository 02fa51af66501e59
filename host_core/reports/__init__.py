"""Works out what `check`, `why` and `status` tell the operator. It writes and posts nothing."""
