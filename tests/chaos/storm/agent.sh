#!/bin/sh
# An agent that keeps a journal of its own, which sheepdog neither reads nor writes.
# usage: agent.sh ROLE [ARG...]
role=$1
shift

note() {
  echo "$*" >>"$SHEEPDOG_AGENT.journal"
}

# A keeper leads its session, and the session keeps its number when the keeper is gone.
read -r _ _ _ _ _ keeper _ </proc/$$/stat
note start $$ "$keeper" "$SHEEPDOG_RUN"

# Everything that this run starts shares the lock, so it is free only if nothing is left of the last.
exec 9>>"$SHEEPDOG_AGENT.lock"
flock --nonblock 9 || note twin "$SHEEPDOG_RUN"

case $role in
stand-in)
  exec sheepdog stand-in --keys "$SHEEPDOG_AGENT.keys" "$@"
  ;;
reporter)
  trap '' HUP
  count=0
  while :; do
    id=$SHEEPDOG_RUN-$$-$((count += 1))
    said=$(
      sheepdog hook 2>&1 9>&- <<END
{"hook_event_name": "PostToolUse", "tool_name": "Bash", "tool_use_id": "$id"}
END
    ) && case $said in
    "" | *"events are spooled"*) note accepted "$id" ;;
    *) note refused "$id" "$said" ;;
    esac
    printf '%2000s\n' "$id"
    sleep 4
  done
  ;;
stubborn)
  trap '' HUP TERM
  # One leftover has the run's marker. The other has nothing, and names its maker for the test alone.
  (setsid sleep 999999 &)
  (setsid env -i sleep 999999 $$ 9>&- &)
  echo ready
  exec sleep 999999
  ;;
esac
