# The light DAG: the paper's attention on SigLIP, from nothing. It is the one for bulk speed, given thousands of rows.
start_from: nothing
