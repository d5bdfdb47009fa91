package wire

// MaxBoot is the size in bytes of the longest name for one run of a sidecar.
const MaxBoot = 64
