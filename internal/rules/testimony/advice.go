package testimony

import (
	"regexp"
)

// topics are tried in order, since an error about rights often also says that something was not found.
var topics = []struct {
	words  *regexp.Regexp
	advice string
}{
	{regexp.MustCompile(`(?i)RequestLimitExceeded|rate.?limit|throttl|too many requests`), "Wait, and cut down whatever else calls that API"},
	{regexp.MustCompile(`(?i)quota|LimitExceeded|limit (is |was |has been )?(exceeded|reached)`), "Raise that quota, or free some of it"},
	{regexp.MustCompile(`(?i)x509|certificate (has expired|signed by|is not)|thumbprint`), "Fix the certificate, or the trust in it"},
	{
		regexp.MustCompile(`(?i)credential|unauthori[sz]ed|not authori[sz]ed|AuthFailure|authenticat|AuthorizationFailed|access ?denied|` +
			`permission|is forbidden|incorrect user name|(status|code|HTTP|error|got)\W{0,3}40[13]\b|40[13] forbidden|token.*expired`),
		"Check the credentials that the controller uses, and their rights",
	},
	{
		regexp.MustCompile(`(?i)InstanceCapacity|SkuNotAvailable|RESOURCE_POOL_EXHAUSTED|no valid host|AllocationFailed|not have enough resources`),
		"Wait for capacity, or choose another zone or instance type",
	},
	{regexp.MustCompile(`(?i)no available (BareMetal)?host|available host (was )?not found`), "Add a host, or free one that matches"},
	{
		regexp.MustCompile(`(?i)no such host|connection refused|i/o timeout|no route to host|network is unreachable`),
		"Check that the controller can reach that address",
	},
	{
		regexp.MustCompile(`(?i)not ?found|does ?not ?exist|could not be found|unable to find`),
		"Restore what it cannot find, or correct the reference to it",
	},
}

// Advice follows from an error's own words; it is empty if they are about nothing that is known.
func Advice(words string) string {
	for _, topic := range topics {
		if topic.words.MatchString(words) {
			return topic.advice
		}
	}
	return ""
}
