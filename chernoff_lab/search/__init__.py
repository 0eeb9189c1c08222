"""`falsify`: propose worlds, climb towards failure, confirm on fresh draws, and shrink."""
