#!/usr/bin/env bash
# Jobs under a real Slurm, whose two nodes are the hosts of hosts.sh. The batch script is that of
# docs/clusters.md.
if [ "$(id -u)" != 0 ]; then
    echo "skipped: Slurm's daemons need root"
    exit 77
fi
TIME_LIMIT=900
# shellcheck source=tests/cluster/hosts.sh
source "$(dirname "$0")/hosts.sh"
chmod 755 "$scratch"
export SLURM_CONF=$scratch/slurm.conf PATH=$PATH:/usr/sbin

cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=alpha
SlurmUser=root
AuthInfo=socket=$scratch/munge.socket,cred_expire=5
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool.%n
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/slurmd.%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=alpha,beta CPUs=2
PartitionName=usual Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
END
echo PMIxCliTmpDirBase=/dev/shm >mpi.conf
mkdir state spool.alpha spool.beta
head -c 64 /dev/urandom >munge.key
chmod 400 munge.key
quietly munged --force --origin=127.0.0.1 --key-file="$scratch/munge.key" --socket="$scratch/munge.socket" \
    --pid-file="$scratch/munge.pid" --log-file="$scratch/munge.log" --seed-file="$scratch/munge.seed"
on alpha slurmctld -L "$scratch/slurmctld.log"
for host in alpha beta; do
    on $host slurmd -L "$scratch/$host.log"
done
both_idle() {
    [ "$(on alpha sinfo -h -p usual -o %D:%t)" = 2:idle ]
}
wait_until 60 both_idle
on alpha sinfo --version

passed() {
    echo "passed after $SECONDS s: $*"
}

flags=(--data toys.csv --batch 12 --micro-batches 2 --lr 0.001 --threads 1)
train=(pleat train net.txt "${flags[@]}")
quietly "${train[@]}" --steps 4 --out alone.model
for split in data=4 filter=4 data=2,spatial=2 pipeline=2; do
    quietly on alpha srun --mpi=pmix -N 2 -n 4 "${train[@]}" --steps 4 --parallel $split --out $split.model
    grep -qF "$split" output || fail "$(cat output)"
    same_model alone.model $split.model
done
says "beta, core" on alpha srun --mpi=pmix -N 2 pleat info --all-ranks --seconds 0
passed "srun with PMIx, in every split"

fails_with "each would write the same files" on alpha srun -N 2 "${train[@]}" --out clash.model
[ ! -e clash.model ] || fail "tasks without MPI wrote a file"
says "each works alone" on alpha srun -N 2 pleat eval alone.model --data toys.csv
quietly on alpha srun -n 1 "${train[@]}" --steps 4 --out one.model
cmp alone.model one.model
passed "srun with no MPI plugin"

# submit NAME EPOCHS: the docs' script, on a small network.
submit() {
    sed -n '/^#!\/bin\/bash/,/^wait/p' "$source_folder/docs/clusters.md" |
        sed "s|resnet50 .* --out run.safetensors|net.txt ${flags[*]} --epochs $2 --out $1.model|" >"$1.sh"
    grep -qF "$1.model" "$1.sh" || fail "docs/clusters.md has no batch script that trains resnet50"
    job=$(on alpha sbatch --parsable --nodes=2 --ntasks-per-node=1 --cpus-per-task=2 --output="$1.log" "$1.sh")
    wait_until 60 test -e "$1.model"
}

job_is() {
    on alpha scontrol show job "$job" | grep -E "$1"
}

# resumes_after NAME SIGNAL: from the very step at which that stopped it. Ends the job.
resumes_after() {
    wait_until 120 grep -q resuming "$1.log"
    local saved
    saved=$(sed -n "s/.*stopped by $2; step \([0-9]*\) is saved.*/\1/p" "$1.log" | head -n 1)
    grep -q "resuming $1.model from step ${saved:-none}\$" "$1.log" || fail "$(grep -v ^epoch "$1.log")"
    job_is 'Restarts=[1-9]' >/dev/null || fail "job $1 was not requeued"
    on alpha scancel "$job"
    wait_until 60 both_idle
}

submit short 5
wait_until 60 job_is JobState=COMPLETED
grep -q "^data=2: " short.log || fail "$(cat short.log)"
passed "the batch script"

endless=100000000
submit timed $endless
on alpha scontrol update job "$job" TimeLimit=2
resumes_after timed SIGUSR1
passed "the warning before the time limit, and a requeue"

submit ousted $endless
quietly on alpha srun -p urgent -N 2 -c 2 true
resumes_after ousted SIGTERM
passed "pre-emption"

submit killed $endless
kill -KILL "$(grep -slx pleat /proc/[0-9]*/comm | tail -n 1 | cut -d / -f 3)"
wait_until 90 job_is JobState=FAILED
wait_until 30 both_idle
submit killed $endless
wait_until 60 grep -q resuming killed.log
on alpha scancel "$job"
wait_until 60 both_idle
passed "a killed rank ends the job, and its checkpoint resumes"
