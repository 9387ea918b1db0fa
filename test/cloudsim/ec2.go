package cloudsim

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"time"
)

// EC2Zones are by Place.
var EC2Zones = []string{"us-east-2a", "us-east-2b", "us-west-2a"}

// EC2 goes on showing a terminated instance. In an outage it fails, and omits nothing.
type EC2 struct{ account }

// NewEC2 has no instances.
func NewEC2() *EC2 {
	e := &EC2{account{mux: http.NewServeMux()}}
	e.mux.HandleFunc("POST /", e.act)
	return e
}

// Login also sets a region that the plugin must never use.
func (*EC2) Login(url, folder string) []string {
	none := filepath.Join(folder, "none")
	return []string{
		"AWS_ENDPOINT_URL=" + url, "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_REGION=us-west-2",
		"AWS_CONFIG_FILE=" + none, "AWS_SHARED_CREDENTIALS_FILE=" + none, "AWS_EC2_METADATA_DISABLED=true",
	}
}

// Start implements Cloud.
func (e *EC2) Start(spec Spec) VM {
	return e.start(spec, func(vm *VM, serial int) {
		vm.ID = fmt.Sprintf("i-%017x", serial)
		vm.ProviderID = "aws:///" + EC2Zones[spec.Place] + "/" + vm.ID
	})
}

// EC2Tags are those that a spec asks for.
func EC2Tags(spec Spec) map[string]string {
	tags := map[string]string{"Name": cmp.Or(spec.Alias, spec.Name)}
	switch {
	case spec.Cluster == "":
	case spec.Namespace == "":
		tags["kubernetes.io/cluster/"+spec.Cluster] = "owned"
	default:
		tags["sigs.k8s.io/cluster-api-provider-aws/cluster/"+spec.Cluster] = "owned"
		tags["sigs.k8s.io/cluster-api-provider-aws/role"] = roleOf(spec)
	}
	if spec.ByProvider { // on OpenShift only the installer's provider writes it
		tags["MachineName"] = cmp.Or(spec.Namespace, "openshift-cluster-api-guests") + "/" + spec.Name
	}
	return tags
}

type (
	ec2Tag struct {
		Key   string `xml:"key"`
		Value string `xml:"value"`
	}
	ec2Disk struct {
		Device string `xml:"deviceName"`
		ID     string `xml:"ebs>volumeId"`
		Doomed bool   `xml:"ebs>deleteOnTermination"`
	}
	ec2Instance struct {
		ID       string    `xml:"instanceId"`
		State    string    `xml:"instanceState>name"`
		Zone     string    `xml:"placement>availabilityZone"`
		Network  string    `xml:"vpcId"`
		Address  string    `xml:"privateIpAddress"`
		Launched time.Time `xml:"launchTime"`
		Disks    []ec2Disk `xml:"blockDeviceMapping>item"`
		Tags     []ec2Tag  `xml:"tagSet>item"`
	}
	ec2Page struct {
		Instances []ec2Instance `xml:"reservationSet>item>instancesSet>item"`
		Next      string        `xml:"nextToken,omitempty"`
	}
)

func ec2Error(rw http.ResponseWriter, status int, code string) {
	replyText(rw, status, "<Response><Errors><Error><Code>%s</Code><Message>as staged</Message></Error></Errors></Response>", code)
}

func (e *EC2) act(rw http.ResponseWriter, r *http.Request) {
	region := strings.Split(r.Header.Get("Authorization"), "/")[2]
	inRegion := e.where(func(i *instance) bool { return strings.HasPrefix(EC2Zones[i.Place], region) })
	if r.FormValue("Action") == "DescribeInstances" {
		e.describe(rw, r, inRegion)
		return
	}
	var named *instance
	for _, i := range inRegion {
		if i.ID == cmp.Or(r.FormValue("InstanceId"), r.FormValue("InstanceId.1")) {
			named = i
		}
	}
	switch {
	case named == nil:
		ec2Error(rw, http.StatusBadRequest, "InvalidInstanceID.NotFound")
	case r.FormValue("Action") == "DescribeInstanceAttribute":
		replyText(rw, http.StatusOK, "<Response><disableApiTermination><value>%t</value></disableApiTermination></Response>", named.protected)
	case e.trouble.ReadOnly:
		ec2Error(rw, http.StatusForbidden, "UnauthorizedOperation")
	case r.FormValue("DryRun") == "true":
		ec2Error(rw, http.StatusPreconditionFailed, "DryRunOperation")
	case e.trouble.Forgetful:
		ec2Error(rw, http.StatusBadRequest, "InvalidInstanceID.NotFound")
	case named.protected:
		ec2Error(rw, http.StatusBadRequest, "OperationNotPermitted")
	default:
		named.ended = true
		replyText(rw, http.StatusOK, "<Response><instancesSet><item><currentState><name>shutting-down</name></currentState></item></instancesSet></Response>")
	}
}

func (e *EC2) describe(rw http.ResponseWriter, r *http.Request, inRegion []*instance) {
	key, value := r.FormValue("Filter.1.Name"), r.FormValue("Filter.1.Value.1")
	var matches []ec2Instance
	for _, i := range inRegion {
		if tag, byTag := strings.CutPrefix(key, "tag:"); byTag && EC2Tags(i.Spec)[tag] != value || !byTag && i.ID != value {
			continue
		}
		if e.isDown(i) {
			ec2Error(rw, http.StatusBadRequest, "Unavailable")
			return
		}
		matches = append(matches, showOnEC2(i))
	}
	var page ec2Page
	page.Instances, page.Next = pageOf(matches, r.FormValue("NextToken"))
	replyText(rw, http.StatusOK, "%s", must(xml.Marshal(page)))
}

func showOnEC2(i *instance) ec2Instance {
	shown := ec2Instance{ID: i.ID, State: "running", Zone: EC2Zones[i.Place], Network: cmp.Or(i.Network, "vpc-1"), Address: i.Address, Launched: i.Created.UTC()}
	if i.ended {
		shown.State = "terminated"
	}
	if i.Disk != "" {
		shown.Disks = []ec2Disk{{"/dev/xvdb", i.Disk, true}}
	}
	for key, value := range EC2Tags(i.Spec) {
		shown.Tags = append(shown.Tags, ec2Tag{key, value})
	}
	return shown
}
