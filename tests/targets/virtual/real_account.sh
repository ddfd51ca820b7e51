#!/bin/sh
# Run by `unshare --mount` for each connection: make a real account with real sudo rights, which
# the host never sees, then serve SSH on stdin. Arguments: folders to open up, for the account to
# reach the test's Python. The test's variables: SUDO_ROOT SCRATCH BOARD_HOME PASSWORD and so on.
set -e
mount -t tmpfs -o mode=755 scratch "$SCRATCH"
layers=0
cover() {
  layers=$((layers + 1))
  mkdir -m 755 "$SCRATCH/upper$layers" "$SCRATCH/work$layers"
  mount -t overlay -o "lowerdir=$2,upperdir=$SCRATCH/upper$layers,workdir=$SCRATCH/work$layers" \
    overlay "$1"
}
cover /etc "$SUDO_ROOT/etc:/etc"
cover /usr "$SUDO_ROOT/usr:/usr"
for folder; do cover "$folder" "$folder"; done
mount -t tmpfs -o mode=755 run /run
mkdir /run/sshd
mount -t tmpfs -o "size=$HOME_SIZE,uid=61000,mode=755" home "$BOARD_HOME"

sed -i '/^xilinx:/d; /^sshd:/d' /etc/passwd /etc/shadow
echo "xilinx:x:61000:61000::$BOARD_HOME:/bin/sh" >> /etc/passwd
echo "sshd:x:61001:61001::/run/sshd:/bin/false" >> /etc/passwd
echo "xilinx:*:20000:0:99999:7:::" >> /etc/shadow
echo "xilinx:$PASSWORD" | chpasswd
rm -f /etc/sudoers
printf '%s\n' 'Defaults !syslog, !fqdn, !pam_session' "$SUDOERS" > /etc/sudoers
chmod 440 /etc/sudoers
unset PASSWORD

exec "$SSHD" -i -e -f "$SSHD_CONFIG"
