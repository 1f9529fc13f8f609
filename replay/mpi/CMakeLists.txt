collreplay_library(cr_mpi cr_backend)
