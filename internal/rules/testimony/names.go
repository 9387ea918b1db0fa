package testimony

import (
	"regexp"
	"sync"
)

// namePattern remembers its answers, since thousands of objects have the same few types of condition.
type namePattern struct {
	pattern *regexp.Regexp
	mu      sync.Mutex
	answers map[string]bool
}

func names(pattern string) *namePattern {
	return &namePattern{pattern: regexp.MustCompile(pattern), answers: map[string]bool{}}
}

func (p *namePattern) MatchString(name string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	matches, known := p.answers[name]
	if !known {
		matches = p.pattern.MatchString(name)
		p.answers[name] = matches
	}
	return matches
}
