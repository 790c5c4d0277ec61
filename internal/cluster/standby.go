package cluster

// StandbyWatts is what a host is taken to draw while it is off, for its BMC and its power supplies.
const StandbyWatts = 15
