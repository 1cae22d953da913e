#!/bin/sh
# Installs this machine's packages from .build/dist into a throwaway view of the
# system, and takes an ordinary user through the quick start. It needs root.
set -eu
[ "${1:-}" = inside ] || exec unshare --net --mount --pid --fork --mount-proc sh "$0" inside
package=$(realpath .build/dist/nodegate_*_"$(dpkg --print-architecture)".deb)
node_package=$(realpath .build/dist/nodegate-node_*_"$(dpkg --print-architecture)".deb)
ip link set lo up
mount -t tmpfs none /run
for dir in etc usr var home; do
  mkdir -p /run/upper/$dir /run/work/$dir
  mount -t overlay none -o lowerdir=/$dir,upperdir=/run/upper/$dir,workdir=/run/work/$dir /$dir
done
cd /
dpkg --install "$package" "$node_package" >/dev/null
systemd-analyze verify /lib/systemd/system/nodegate.service

# What systemd would make of the unit.
install -d -m 750 -o nodegate -g nodegate /run/nodegate
# shellcheck disable=SC2046
setpriv --reuid nodegate --regid nodegate --init-groups env $(sed -n 's/^Environment=//p' /lib/systemd/system/nodegate.service) /usr/bin/nodegate serve 2>/run/log &

useradd --create-home --groups nodegate member
useradd --create-home outsider
as() { user=$1 && shift && setpriv --reuid "$user" --regid "$user" --init-groups env -i HOME="/home/$user" PATH=/usr/bin:/bin "$@"; }
as member timeout 60 sh -ec '
  mkdir -p ~/.nodegate/commands
  printf "#!/bin/sh\ncat\n" >~/.nodegate/commands/hello && chmod +x ~/.nodegate/commands/hello
  nodegate-node node --display-name kitchen 2>/dev/null &
  until id=$(nodegate nodes pending 2>/dev/null | cut -f1) && [ -n "$id" ]; do sleep 0.2; done
  nodegate nodes approve "$id"
  nodegate nodes invoke --node kitchen --command hello --params "{\"name\": \"world\"}" --wait 10s | grep world
  nodegate version'
as outsider nodegate status 2>&1 | grep 'join the group'
echo "The packages pass the quick start."
