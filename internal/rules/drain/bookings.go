package drain

// nodesPerPage keeps neighbours together, since a search reads them in turn, and a small drain fills few pages.
const nodesPerPage = 16

// bookings hold, by a node's number, the room that a run has taken there, less what it has freed.
type bookings map[int]*[nodesPerPage]amounts

func (b bookings) on(n *node) amounts {
	if page := b[n.number/nodesPerPage]; page != nil {
		return page[n.number%nodesPerPage]
	}
	return amounts{}
}

// add books room, or with -1 frees it.
func (b bookings) add(n *node, room amounts, sign int64) {
	page := b[n.number/nodesPerPage]
	if page == nil {
		page = new([nodesPerPage]amounts)
		b[n.number/nodesPerPage] = page
	}
	booked := &page[n.number%nodesPerPage]
	*booked = booked.plus(room, sign)
}
