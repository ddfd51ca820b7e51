# The commands whose answers on the host would not be the board's. Each wrapper in the board's
# /usr/bin sets $folder, $user and $machine, then calls the function of its name.

on_host() { PATH=/usr/bin:/bin "$@"; }
has_fault() { [ -e "$folder/faults/$1" ]; }

board_id() {
  if [ -n "$SUDO_USER" ]; then set -- 0 root "$*"; else set -- 1000 "$user" "$*"; fi
  case $3 in
    -u | -g) echo "$1" ;;
    -un | -nu | "-u -n") echo "$2" ;;
    *) echo "uid=$1($2) gid=$1($2)" ;;
  esac
}

board_uname() {
  on_host uname "$@" | sed "s/$(on_host uname -m)/$machine/g; s/$(on_host uname -n)/pynq/"
}

board_dmesg() { cat "$folder/dmesg"; }

board_df() {
  if has_fault disk_full; then
    on_host df "$@" | awk 'NR > 1 { $3 = $2; $4 = 4; $5 = "100%" } 1'
  else
    on_host df "$@"
  fi
}

board_systemctl() {
  if [ "$1" != list-jobs ]; then
    echo "systemctl: the virtual board knows only list-jobs" >&2
    return 1
  fi
  if has_fault booting; then echo "87 bootpy.service start running"; fi
}

board_passwd() {
  echo "passwd: the virtual board keeps the password that it started with" >&2
  return 1
}
