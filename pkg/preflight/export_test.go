package preflight

// Refuses is true of a check whose unread evidence stops an unattended run.
func Refuses(id string) bool {
	for _, group := range groups {
		for _, c := range group.checks {
			if c.id == id {
				return c.refuses
			}
		}
	}
	return false
}
