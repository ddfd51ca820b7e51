"""What every layer needs: errors, results, progress, files, the cache and outside tools."""
