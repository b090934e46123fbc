package router

// Rule says how the columns of a row, or the members of a message, become a record. An empty field means its default.
//
// A template is text in which {name} stands for a column, and {{ and }} for braces.
type Rule struct {
	Topic         string   `yaml:"topic,omitempty" placeholder:"TEMPLATE" help:"Topic, as a template over columns or a constant. Default: outbox.event.{aggregatetype}."`
	IDColumn      string   `yaml:"id-column,omitempty" name:"id-column" placeholder:"COLUMN" help:"Column for the id header. Default: id."`
	KeyColumn     string   `yaml:"key-column,omitempty" placeholder:"COLUMN" help:"Column for the record's key. Default: aggregateid."`
	PayloadColumn string   `yaml:"payload-column,omitempty" placeholder:"COLUMN" help:"Column for the record's value. Default: payload."`
	TypeColumn    string   `yaml:"type-column,omitempty" placeholder:"COLUMN" help:"Column for the type header. Default: type, if it exists."`
	Header        []string `yaml:"header,omitempty" sep:"none" placeholder:"NAME=TEMPLATE" help:"Further header, from columns or a constant. Repeatable."`
	HeadersColumn string   `yaml:"headers-column,omitempty" placeholder:"COLUMN" help:"JSON column whose members become headers."`
}

// TableRule is the rule of one table. Its empty fields come from the general rule.
type TableRule struct {
	Name string `yaml:"name"` // table or schema.table; double quotes keep letter case, as in SQL
	Rule `yaml:",inline"`
}
