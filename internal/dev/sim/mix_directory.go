package sim

import (
	"context"
	"strconv"
	"time"
)

// These paths write no message, and nothing at all at a site with no directory.

func (a *actor) changeAName(context.Context) error {
	m := a.inGroup(0)
	a.sim.changeAName(a.rand, m.Target, m.From)
	return nil
}

func (a *actor) dismissGroup(context.Context) error {
	id := "brief" + strconv.FormatInt(a.guests.Add(1), 10)
	a.sim.Join(id, time.Time{}, a.someUsers(3)...)
	a.sim.SetGroupName(id, groupName(a.rand))
	a.sim.SetGroup(id, Group{Deleted: true})
	return nil
}

func (a *actor) changeSubscribers(context.Context) error {
	a.sim.SetChannel("notices", a.users[0], a.someUsers(3)...)
	return nil
}

func (a *actor) reuseID(context.Context) error {
	id := "desk" + strconv.FormatInt(a.guests.Add(1), 10)
	a.sim.SetName(id, personName(a.rand))
	a.sim.mu.Lock()
	a.sim.unlistUser(id)
	a.sim.mu.Unlock()
	a.sim.SetName(id, personName(a.rand))
	return nil
}
