#!/usr/bin/env bash
# Prints the folder of Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), after installing Debian's
# package of it or, where there is none, downloading it.
set -euo pipefail
scripts=$(dirname "$0")
packaged=/usr/share/datasets/fashion-mnist
folder=${XDG_CACHE_HOME:-$HOME/.cache}/pleat/fashion-mnist
url=${FASHION_MNIST_URL:-https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion}

# A mirror may compress differently, so these are the SHA-256 sums of the unpacked files.
declare -A sums=(
    [t10k-images-idx3-ubyte]=5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b
    [t10k-labels-idx1-ubyte]=0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34
    [train-images-idx3-ubyte]=c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888
    [train-labels-idx1-ubyte]=bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9
)

intact() { [ -f "$1" ] && [ "$(gzip -dc "$1" 2>/dev/null | sha256sum)" = "${sums[$2]}  -" ]; }

downloaded() {
    for name in "${!sums[@]}"; do
        intact "$folder/$name.gz" "$name" || return 1
    done
}

if [ -z "${FASHION_MNIST_URL:-}" ] && ! downloaded && "$scripts/setup.sh" demo; then
    echo "$packaged"
    exit
fi

for name in "${!sums[@]}"; do
    intact "$folder/$name.gz" "$name" && continue
    "$scripts/setup.sh" download
    mkdir -p "$folder"
    echo "Downloading $url/$name.gz" >&2
    curl --fail --location --silent --show-error --output "$folder/.download" "$url/$name.gz"
    if ! intact "$folder/.download" "$name"; then
        rm "$folder/.download"
        echo "$url/$name.gz has the wrong checksum; set FASHION_MNIST_URL to another mirror" >&2
        exit 1
    fi
    mv "$folder/.download" "$folder/$name.gz"
done
echo "$folder"
