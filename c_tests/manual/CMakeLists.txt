# The manual itself. Samples that need Python, an install or a tool are run by those folders' tests.
ncgds_script_test(manual_pages pages.py STACKS none)
ncgds_script_test(manual_readme readme.py STACKS system ARGS <PREFIX>)
ncgds_script_test(manual_samples samples.py STACKS system ARGS Model Bench REQUIRES taskset)
ncgds_script_test(manual_site samples.py STACKS system ARGS Site REQUIRES modulecmd)
ncgds_script_test(manual_ranks samples.py STACKS conda-mpich ARGS Ranks)
