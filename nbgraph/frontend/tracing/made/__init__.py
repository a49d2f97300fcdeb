"""Arrays that a traced function makes for itself, as with `np.zeros`. They stay plain for as long as they can."""
