"""Works out what becomes of the groups on nodes that are drained or lost."""
