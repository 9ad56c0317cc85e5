# Reads the assembly of a build, and fails if it holds a division instruction (div, idiv, sdiv,
# udiv, fdiv, vdivps, ...) or names a helper that divides (__udivti3, __aeabi_uldivmod, ...).

/^[A-Za-z_"][^ \t]*:/ { routine = $1 }

/^\t[a-z]/ {
  instructions++
  if (routine ~ /fyber_kem/) ours++
  if ($1 ~ /div/ || $0 ~ /[^A-Za-z0-9_]__[a-z_]*(div|mod)[a-z0-9]*([^A-Za-z0-9_]|$)/) {
    print build " divides in " routine $0
    divisions++
  }
}

END {
  if (ours < 1000) print build ": the KEM is not in this assembly"
  if (ours < 1000 || divisions) exit 1
  print build ": no division in " instructions " instructions"
}
