"""What every layer needs: argument conversion, errors, files and the compiled core."""
