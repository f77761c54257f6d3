package schema

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func normalized(name, login string) (string, string) {
	e := &Entry{Kind: Entry_USER, Name: name, Login: login}
	e.Normalize()
	return e.Name, e.Login
}

func TestNamesLosePhoneNumbersAndEmailAddresses(t *testing.T) {
	for name, want := range map[string]string{
		"张伟": "张伟", "张伟13812345678": "张伟", "用户+86 138-1234-5678": "用户", "13812345678": "", "前台 010-12345678": "前台",
		"Wei wei.zhang@example.com": "Wei", "2027届3班": "2027届3班", "工号20270104": "工号20270104", " @所有人 ": " @所有人 ",
	} {
		got, _ := normalized(name, "")
		assert.Equal(t, want, got, name)
	}
	for login, want := range map[string]string{
		"zhangwei": "zhangwei", "e100234": "e100234", "100234": "100234", "13812345678": "", "91234567": "", "u13812345678": "", "wei@example.com": "",
	} {
		_, got := normalized("", login)
		assert.Equal(t, want, got, login)
	}
}

func FuzzNoMobileNumberSurvivesInAName(f *testing.F) {
	f.Add("张伟", "(销售)")
	f.Fuzz(func(t *testing.T, before, after string) {
		const mobile = "13812345678"
		if strings.ContainsAny(before+after, "0123456789") {
			return
		}
		name, login := normalized(before+mobile+after, before+mobile+after)
		assert.NotContains(t, name, mobile)
		assert.Empty(t, login)
	})
}
