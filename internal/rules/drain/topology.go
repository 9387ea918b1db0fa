package drain

import "slices"

// topology is one label that divides the nodes into domains, such as the zone.
type topology struct {
	key     string
	number  int
	byValue map[string]*domain
	// present are the domains of the nodes that are there now.
	present []*domain
}

// domain is one value of that label.
type domain struct {
	// present are its nodes that are there now.
	present []*node
}

func (x *Index) topology(key string) *topology {
	if i := slices.IndexFunc(x.topologies, func(t *topology) bool { return t.key == key }); i >= 0 {
		return x.topologies[i]
	}
	t := &topology{key: key, number: len(x.topologies), byValue: map[string]*domain{}}
	x.topologies = append(x.topologies, t)
	for _, n := range x.present {
		if d := x.domainOf(n, t); d != nil {
			if d.present = append(d.present, n); len(d.present) == 1 {
				t.present = append(t.present, d)
			}
		}
	}
	return t
}

// domainOf is nil for a node that lacks the label. The node remembers it, since a large forecast asks millions of times.
func (x *Index) domainOf(n *node, t *topology) *domain {
	for len(n.domains) <= t.number {
		n.domains = append(n.domains, x.topologies[len(n.domains)].lookUp(n))
	}
	return n.domains[t.number]
}

func (t *topology) lookUp(n *node) *domain {
	value, labelled := n.Labels[t.key]
	if !labelled {
		return nil
	}
	if t.byValue[value] == nil {
		t.byValue[value] = &domain{}
	}
	return t.byValue[value]
}
