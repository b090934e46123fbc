package relay

import (
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"

	"cdc-relay/internal/kafka"
	"cdc-relay/slot"
)

// evidence is what a new leader finds in PostgreSQL.
type evidence struct {
	system       slot.System
	switchPoints map[int32]pglogrepl.LSN
	slotName     string
	slot         *slot.Slot // nil if there is none
	sources      []string
}

// judge returns where to resume, or the gap that lies between the checkpoint and the slot. It does no I/O.
func judge(checkpoint *kafka.Checkpoint, e evidence) (pglogrepl.LSN, *gap) {
	const otherService = "If another service uses the same --name, give each its own. "
	position := checkpoint.LSN
	lost := func(to pglogrepl.LSN, format string, args ...any) *gap {
		return &gap{what: fmt.Sprintf(format, args...), from: position, to: to}
	}
	if checkpoint.SystemID != e.system.ID {
		g := lost(0, "the checkpoint is from the cluster %s, and this one is %s", checkpoint.SystemID, e.system.ID)
		if g.advice = otherService; checkpoint.Phase == kafka.Drained {
			g.advice = "After an upgrade, run cdc-relay setup --resume. "
		}
		return 0, g
	}
	if checkpoint.Database != e.system.Database || checkpoint.Slot != e.slotName {
		g := lost(0, "the checkpoint is for the slot %q of database %q", checkpoint.Slot, checkpoint.Database)
		g.advice = otherService
		return 0, g
	}
	if !slices.ContainsFunc(checkpoint.Sources, func(source string) bool { return slices.Contains(e.sources, source) }) {
		g := lost(0, "the slot has been relaying %q, and this config has none of those", checkpoint.Sources)
		g.advice = "If it belongs to another service, give each its own --slot and --publication. "
		return 0, g
	}
	if checkpoint.Timeline != e.system.Timeline {
		switchPoint, isAncestor := e.switchPoints[checkpoint.Timeline]
		if !isAncestor {
			return 0, lost(0, "the server's timeline %d does not descend from the checkpoint's timeline %d", e.system.Timeline, checkpoint.Timeline)
		}
		position = min(position, switchPoint) // beyond it, the same positions hold other events
	}
	switch {
	case position > e.system.Flushed:
		return 0, lost(0, "the checkpoint is beyond the end of the WAL at %s, as after a restore", e.system.Flushed)
	case e.slot == nil:
		return 0, lost(0, "the slot %q is gone", e.slotName).untilNow(e.system)
	case e.slot.Invalidated != "":
		return 0, lost(0, "the server has invalidated the slot %q (%s)", e.slotName, e.slot.Invalidated).untilNow(e.system)
	case e.slot.Confirmed > position:
		return 0, lost(e.slot.Confirmed, "the slot %q was advanced or replaced by someone else", e.slotName)
	}
	return position, nil
}
