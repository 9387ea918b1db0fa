package drain

// nodeSet goes by the nodes' numbers, since a large forecast asks millions of times. Without room, it holds none.
type nodeSet []bool

func (w *world) newNodeSet() nodeSet { return make(nodeSet, len(w.nodes)) }

func (s nodeSet) has(n *node) bool { return len(s) > 0 && n != nil && s[n.number] }

func (s nodeSet) add(n *node) { s[n.number] = true }

func (s nodeSet) drop(n *node) { s[n.number] = false }
