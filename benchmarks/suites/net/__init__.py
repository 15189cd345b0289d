"""Jobs of several ranks that time collectives on request.

Each rank reads orders from the pipe FOLDER/RANK, and sleeps while there are none. An order is a
line: `LIBRARY OPERATION BYTES`. For each, rank 0 writes a line to FOLDER/answers: the seconds that
one call takes, and 1 if the result is right on every rank.
"""
