package sim

import (
	"math/rand/v2"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// Common names, so that a site of some size has people who share one.
var (
	surnames    = strings.Fields("王 李 张 刘 陈 杨 黄 赵 吴 周 徐 孙 马 朱 胡 郭 何 林 高 罗 郑 梁 谢 宋 唐 曾 单 欧阳")
	givenNames  = strings.Fields("伟 芳 娜 敏 静 磊 洋 勇 艳 杰 涛 明 超 霞 秀英 建华 志强 丽娟 晓东 海燕 雨桐 子涵 浩然 欣怡 思远 嘉琪 俊杰 雪梅 文博 乐")
	departments = strings.Fields("销售部 财务部 法务部 研发中心 市场部 采购部 人力资源 客服中心 华东区 华南区 北京总部 深圳分公司")
	purposes    = strings.Fields("工作群 周会 项目组 通知群 值班群 招标小组 季度预算 新人交流 客户对接 团建")
)

func randomFor(id string) *rand.Rand { return rand.New(rand.NewPCG(xxhash.Sum64String(id), 3)) }

func personName(r *rand.Rand) string { return pick(r, surnames) + pick(r, givenNames) }

func groupName(r *rand.Rand) string { return pick(r, departments) + pick(r, purposes) }

// NameOf is the name that a user has at first.
func NameOf(user string) string { return personName(randomFor(user)) }

// changeAName renames a member of a group, gives them an alias there, or renames the group.
func (s *Sim) changeAName(r *rand.Rand, group, member string) {
	switch r.IntN(4) {
	case 0:
		s.SetName(member, personName(r))
	case 1:
		s.SetGroupName(group, groupName(r))
	default:
		s.SetAlias(group, member, pick(r, departments)+"-小"+pick(r, surnames[:20]))
	}
}
