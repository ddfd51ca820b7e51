"""Many boards and configs at once: claiming a board, the matrix, labgrid and Dask."""
