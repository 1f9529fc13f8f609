# A back end sees these two headers of the engine.
add_library(cr_backend INTERFACE)
target_link_libraries(cr_backend INTERFACE cr_schema cr_verify MPI::MPI_C)
collreplay_expose(cr_backend INTERFACE replay/engine/backend.h)
collreplay_expose(cr_backend INTERFACE replay/engine/mpi_check.h)

collreplay_library(cr_engine cr_schema cr_verify MPI::MPI_C Threads::Threads)
