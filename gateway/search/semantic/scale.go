package semantic

import (
	"context"
	"strings"

	"irca/gateway/embed"
	"irca/gateway/search"
	"irca/gateway/search/vector"
)

// Models differ in their cosines: unrelated texts have about 0 in one and 0.75 in another. So any
// model but the default embeds these pairs of an intent and its tool, and its cosines are stretched
// until its means, within pairs and across them, are those of the default model.
func yardsticks() [][2]string {
	return [][2]string{
		{"will it rain in Lisbon tomorrow", "get forecast: Get the weather forecast for a city. city, days"},
		{"tell Sam by mail that the meeting moved", "send email: Send an email to a recipient. to, subject, body"},
		{"how many dollars is 50 euros", "convert currency: Convert an amount between two currencies. amount, from, to"},
		{"find a cheap flight to Rome", "search flights: Search for flights between two airports. origin, destination, date"},
		{"restart the web server's pod", "restart deployment: Restart a Kubernetes deployment. namespace, name"},
		{"what can I cook with lentils", "find recipes: Find recipes by their ingredients. ingredients, diet"},
		{"where is my parcel", "track shipment: Return the status of a shipment. tracking number"},
		{"play something by Miles Davis", "play music: Play a song, an album or an artist. query, device"},
		{"who won the match last night", "get scores: Get the latest scores of sports teams. team, league"},
		{"make this photo smaller", "resize image: Resize an image to a width and height. file, width, height"},
		{"I forgot my password", "reset password: Send a user a link to reset their password. username"},
		{"papers about protein folding", "search articles: Search scientific articles by topic. query, year"},
	}
}

// The default model's mean cosines for the yardsticks.
const defaultWithin, defaultAcross = 0.342, 0.026

// maxStretch bounds how far the cosine of equal texts may end up above that of unrelated ones,
// so that a model that can hardly tell the pairs apart is not made to look sure.
const maxStretch = 1.25

func isCalibrated(model string) bool { return strings.HasPrefix(model, embed.DefaultModel+"@") }

// intentKey cannot be a passage's key, since no passage holds a line break.
func intentKey(intent string) vector.Key { return vector.KeyOf("intent\n" + intent) }

// fitScale sets m's gain and offset.
func (m *model) fitScale(ctx context.Context) error {
	if m.Gain, m.Offset = 1, 0; isCalibrated(m.Model()) {
		return nil
	}
	pairs := yardsticks()
	var tools []*search.Passage
	for _, pair := range pairs {
		if tool := (&search.Passage{Text: pair[1], Key: vector.KeyOf(pair[1])}); m.Table.Get(tool.Key).Missing() {
			tools = append(tools, tool)
		}
		if key := intentKey(pair[0]); m.Table.Get(key).Missing() {
			unit, err := m.Query(ctx, pair[0])
			if err != nil {
				return err
			}
			if err := m.add([]vector.Key{key}, [][]float32{unit}); err != nil {
				return err
			}
		}
	}
	if err := m.embed(ctx, tools); err != nil {
		return err
	}
	var within, across float32
	n := float32(len(pairs))
	for i, a := range pairs {
		for j, b := range pairs {
			if cosine := m.Table.Get(intentKey(a[0])).Cosine(m.Table.Get(vector.KeyOf(b[1]))); i == j {
				within += cosine / n
			} else {
				across += cosine / (n * (n - 1))
			}
		}
	}
	const tiny = 0.01
	m.Gain = min((defaultWithin-defaultAcross)/max(within-across, tiny), maxStretch/max(1-across, tiny))
	m.Offset = defaultAcross - m.Gain*across
	return nil
}
