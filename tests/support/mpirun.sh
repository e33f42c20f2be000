#!/usr/bin/env bash
# mpirun.sh RANKS PROGRAM...: the tests' launcher, which may run as root and with more ranks than
# cores. MPIEXEC names another than mpirun. A job that hangs is ended.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
export OMPI_MCA_mpi_yield_when_idle=1
# A job that fails is not given two seconds to end by itself.
export OMPI_MCA_odls_base_sigkill_timeout=0
# Looking for fabrics that one host does not need takes a third of a second.
export OMPI_MCA_pml=${OMPI_MCA_pml:-ob1}
# MPI libraries keep much of their memory to the end.
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0
exec timeout -k 5 300 "${MPIEXEC:-mpirun}" -n "$@"
