#!/usr/bin/env bash
# Every split, filter and predict on two hosts over TCP; hosts that differ, and a link that is cut.
# shellcheck source=tests/cluster/hosts.sh
source "$(dirname "$0")/hosts.sh"

# across SLOTS WORDS...: mpirun from alpha, with so many ranks on each host.
across() {
    on alpha "${MPIEXEC:-mpirun} --host alpha:$1,beta:$1 --bind-to none --mca plm_rsh_agent $scratch/on" \
        "--mca orte_tmpdir_base /dev/shm ${*:2}"
}

says "beta, core" across 1 pleat info --all-ranks --seconds 0

train=(pleat train net.txt --data toys.csv --batch 12 --micro-batches 2 --lr 0.01)
quietly "${train[@]}" --steps 4 --out alone.model
for split in data=2 filter=2 spatial=2 pipeline=2 pipeline=2,data=2; do
    ranks=$([[ $split == *,* ]] && echo 2 || echo 1)
    quietly across "$ranks" "${train[@]}" --steps 4 --json --parallel $split --out $split.model
    (($(value_of bytes_sent output) > 0)) || fail "$split sent nothing"
    same_model alone.model $split.model
done

pleat predict alone.model toys.csv | cut -f 1,2 >alone.txt
across 1 pleat predict alone.model toys.csv --batch 8 2>/dev/null | cut -f 1,2 | cmp - alone.txt
has_lines 40 alone.txt || fail "there are too few predictions"

quietly pleat data toys.csv --dump .
quietly pleat filter train-images.npy sobel --algo direct --out alone.npy
quietly across 1 pleat filter train-images.npy sobel --algo direct --out across.npy
cmp alone.npy across.npy

printf 'pleat-model 2\ninput 1x16x16\nconv filters=4 kernel=3 pad=1\ninstancenorm\nrelu\n' >dense.txt
echo 'conv filters=3 kernel=1' >>dense.txt
windows=(pleat predict dense.txt train-images.npy --raw --patch 16x16 --deterministic)
quietly "${windows[@]}" --logits windows-alone.npy
quietly across 1 "${windows[@]}" --logits windows-across.npy
cmp windows-alone.npy windows-across.npy

# /mnt is each host's own disk.
cp toys.csv alpha.disk && cp toys.csv beta.disk
quietly across 1 "${train[@]}" --steps 1 --data /mnt/toys.csv
sed -i '20s/^3,/2,/' beta.disk/toys.csv
fails_with "is not the same as /mnt/toys.csv" across 1 "${train[@]}" --data /mnt/toys.csv
fails_with "all ranks must share its folder" \
    across 1 "${train[@]}" --steps 1000000 --parallel filter=2 --out /mnt/split.model

# With two ranks on each host, some hear of the silence only from others.
touch cut.csv
across 2 "${train[@]}" --steps 1000000 --rank-timeout 3 --checkpoint-every 2 --out cut.model \
    --log cut.csv >cut.log 2>&1 &
job=$!
wait_until 120 has_lines 7 cut.csv
ip -n beta link set cable down
wait_until 60 no_process_is 'pleat\|mpi.*\|orte.*'
! wait $job || fail "a job whose link was cut has succeeded"
grep -q "rank 2 on beta has been silent for 3 seconds" cut.log || fail "$(cat cut.log)"
quietly "${train[@]}" --steps 1 --out cut.model --resume --json
(($(value_of resumed_from_step output) >= 4)) || fail "the checkpoint is lost"
echo "all passed on two hosts"
