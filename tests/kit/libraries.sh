# Sourced: the libraries that go in a GPU kit.

# The parts of the C library work only together, so they are all the machine's own.
OF_LIBC='/lib(c|m|mvec|dl|rt|pthread|resolv|util|anl)\.so[^/]*$'

# libraries_of FILE: the paths of all that it loads, but the C library.
libraries_of() {
    ldd "$1" | sed -n 's/^.* => \(.*\) (0x.*$/\1/p; s/^\s*\(.*\) => not found$/\1/p' | grep -Ev "$OF_LIBC" || true
}

# copy_libraries FILE KIT: start.c says why the C++ library is kept apart.
copy_libraries() {
    local library
    mkdir -p "$2/lib/spare"
    libraries_of "$1" | while read -r library; do
        case ${library##*/} in
        libstdc++.* | libgcc_s.*) strip -o "$2/lib/spare/${library##*/}" "$library" ;;
        *) strip -o "$2/lib/${library##*/}" "$library" ;;
        esac
    done
}

# check_libraries FILE KIT: fails if the file loads any from outside the kit.
check_libraries() {
    local outside
    outside=$(libraries_of "$1" | grep -vF "$2/lib/" || true)
    if [ -n "$outside" ]; then
        printf 'the kit lacks these libraries of %s:\n%s\n' "$1" "$outside" >&2
        return 1
    fi
}
